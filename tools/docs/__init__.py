"""The site: the notebooks with their stored outputs, the manual and the API reference."""
