"""What the dashboard and a sweep's report.html are both drawn with: styles, font, icons and filters.

It lies below both and imports no web server, so a report can be written wherever a sweep changes.
"""
