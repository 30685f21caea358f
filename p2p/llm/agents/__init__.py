"""Those who write criteria and rewards, and who look into verdicts. Each prompt lies beside its agent."""
