"""One page that shows a search's results: the report, and the viewer of the web page."""
