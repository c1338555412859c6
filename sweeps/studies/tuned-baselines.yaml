# The standard methods, each tuned with the same budget by a score that needs no target labels, beside an upper bound.
#
#   scenesweep run tuned-baselines --data data/tut2018
#
# To leave each device out in turn:  --set splits.leave_out=device
# If your corpus has no test set of its own:  --set splits.repeats=5
name: tuned-baselines
recipe: adaptation
seeds: 20                              # for the final table alone
setting: dependent                     # wherever a method takes statistics, each target device has its own

search:                                # each method is tuned over its usual ranges
  budget: 20                           # candidates per cell; raise it and run again to go on
  objective: IM                        # or entropy, SND, validation_accuracy, oracle

cells:                                 # the first is the baseline
  - {name: No treatment}
  - {name: Control, adaptation: control}    # the next four without their alignment; they are tested against it
  - {name: DANN, adaptation: DANN}
  - {name: Deep CORAL, adaptation: CORAL}
  - {name: MMD, adaptation: MMD}
  - {name: MCC, adaptation: MCC}
  - {name: MVN-ADA, normalization: MVN, adaptation: ADA}
  - {name: MVN-CADA, normalization: MVN, adaptation: CADA}
  - {name: AdaBN, adaptation: AdaBN}
  - {name: TENT, adaptation: TENT}
  - {name: Upper bound, adaptation: upper-bound}    # trains with the target's labels
