"""Entry points of confined jobs, and the controller's clients for them."""
