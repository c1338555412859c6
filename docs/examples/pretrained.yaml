# First write backbone.pt:  python docs/examples/pretrained.py
seeds: 3
grid:
  adaptation: [none, CADA, AdaBN]
model: {name: "pretrained:Net", options: {weights: backbone.pt}}
synthetic: {}    # generated audio; --data replaces it
features: {seconds: 1.5}
pretrain: {lr: 5e-3, epochs: 10}
adapt: {lr: 5e-4, epochs: 10, warmup: 10}
