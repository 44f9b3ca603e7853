"""Cincinnati update graphs: what they say, where they come from and how long they are kept."""
