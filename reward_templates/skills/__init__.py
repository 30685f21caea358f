"""The bundled skills, one to a file. `p2p.reward_templates.skill` finds them."""
