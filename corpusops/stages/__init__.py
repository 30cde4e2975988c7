"""The stages of a build. Each is a function from stored state to stored state."""
