"""The model as author of criteria and rewards, video judge and synthesizer. Prompts are the .md files."""
