# The field's standard methods beside the best cells of Olvera, Vincent and Gasso (ICASSP 2022), under one protocol.
#
#   scenesweep run baselines --data data/tut2018
#
# To set your own idea beside them, add a line such as:  - {name: Mine, adaptation: "mine:Method"}
name: baselines
recipe: adaptation
seeds: 20
setting: dependent                     # wherever a method takes statistics, each target device has its own

cells:                                 # the first is the baseline
  - {name: No treatment}
  - {name: MVN-ADA, normalization: MVN, adaptation: ADA}
  - {name: MVN-CADA, normalization: MVN, adaptation: CADA}
  - {name: MNVM-ADA, normalization: MNVM, adaptation: ADA}
  - {name: MNVM-CADA, normalization: MNVM, adaptation: CADA}
  - {name: Control, adaptation: control}    # the next three without their alignment; they are tested against it
  - {name: DANN, adaptation: DANN}
  - {name: Deep CORAL, adaptation: CORAL}
  - {name: MMD, adaptation: MMD}
  - {name: AdaBN, adaptation: AdaBN}
  - {name: TENT, adaptation: TENT}
  - {name: Spectrum correction, normalization: SC}
  - {name: Residual Normalization, normalization: ResNorm}
  - {name: RFN, normalization: RFN}
  - {name: Freq-MixStyle, augment.mixstyle: true}
  - {name: mixup, augment.mixup: true}
# - {name: Impulse responses, augment.impulse_responses: FOLDER}    # none of them may be a test device's

# To compare the rules that choose an adaptation's epoch, on the same trainings:
#
# grid:
#   selection: [last, source, entropy, IM, SND, oracle]
