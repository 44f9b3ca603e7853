"""What would work instead. Every version offered has been put to the rules and accepted."""
