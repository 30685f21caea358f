"""A person's own Gymnasium MuJoCo environment, named `module:Id`."""
