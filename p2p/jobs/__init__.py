"""Entry points of confined workers, and `lab`, which runs them for the controller."""
