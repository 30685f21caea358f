"""How often triage finds a hidden fault, leaves a healthy run alone, and recovers."""
