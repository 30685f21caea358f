"""Isaac Lab 3. It runs in an interpreter of its own, and the controller reads only what that one reports."""
