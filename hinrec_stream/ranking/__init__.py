"""From state to a list: sources, filters, signals, rankers, selection and reasons."""
