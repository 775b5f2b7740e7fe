"""String automata, the sequential case."""
