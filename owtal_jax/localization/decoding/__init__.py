"""From a network's curves to scored segments, on the host."""
