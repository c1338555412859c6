# The three systems of Chen, Tan and Li (ICME 2024), each before (1-acc) and after (2-acc) pseudo-labels.
#
#   scenesweep run semi-supervised --data data/cas2023 --pretrain-data data/tau2020
#
# Recordings are kept apart, which needs APSIPA2025_GC_ASC_dev_metadata.csv beside the CAS list. For the paper's split,
# which leaks:  --set data.split=random
name: semi-supervised
recipe: semi-supervised
seeds: 20

grid:                                  # SE-Trans has no damping, so these are three systems
  model.name: [se-trans, cp-resnet]
  model.damping: [1, 0.1]              # λ, where 1 is undamped

model: {rho: 4}                        # a receptive field of 71 frames
pretrain: {lr: 1e-3, batch: 16, epochs: 100, schedule: cosine, warmup: 0.1}
augment: {modulation: true, mixstyle: true, specaugment: true}
finetune: {lr: 1e-3, batch: 4, epochs: 20, patience: 10}    # or start from your own weights, with checkpoint: FILE
semi_supervised: pseudo-label          # or FixMatch, MeanTeacher, none
control: true                          # also train the second phase's epochs on labelled clips alone, to test against
pseudo_label: {threshold: 0, rounds: 1}
