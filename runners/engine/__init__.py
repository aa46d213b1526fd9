"""Running episodes: live, resumed, on a cluster, for later grades, or as a replay."""
