"""How quick the dashboard is over a large store."""
