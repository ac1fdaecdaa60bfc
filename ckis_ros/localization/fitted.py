"""Numbers that were fitted to data. Written by `python -m benchmarks.lidar.fit_trust`."""

#: For `motion.continuity`, from 87,189 pairs of successive scans and 3,771 kidnappings.
CONTINUITY_WEIGHTS = (-5.67, 11.32, 9.16, 15.56, 0.00, 12.35, 6.16)

#: For `sensors.lidar2d.rays`, from 3,483 searches: each regime's log share, and its nats for a
#: scan whose points are all in one class.
REGIME_LOG_SHARES = (-15.84, -16.06, -2.86, -0.06)
REGIME_WEIGHTS = (
    (0.02, -0.02, 0.00, -0.01, -0.00, -0.01),
    (28.84, 1.74, -10.20, -20.60, -1.82, -13.76),
    (9.43, 3.23, 0.00, -6.79, 0.00, -4.05),
    (11.49, 3.64, 0.00, -2.51, 0.00, -22.15),
)

#: A place that a search finds has log odds of sharpness x (ratio - penalty - slope x chance level).
SEARCH_SHARPNESS, SEARCH_PENALTY, CHANCE_SLOPE = 1.59, 2.47, 0.94
