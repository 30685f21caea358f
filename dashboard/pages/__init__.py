"""The pages. They only read: whatever changes something goes through the JSON API."""
