"""Whether a model suits its data, judged from each row's prediction by the other rows. `check` is the way in."""
