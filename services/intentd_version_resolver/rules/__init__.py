"""Whether a version is allowed: pure functions of the request, the fleet and the graphs at hand."""
