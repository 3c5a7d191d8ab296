"""Decoding: scores over time → ranked segments → the listed detections. It knows no network.

decoder, open_set    class probabilities and novelty, for our own, taught and zero-shot models
curves               one class's curve → scored segments
proposals, decision  the papers' decoders, as published
suppression, listing non-maximum suppression (NMS), and which detections are listed
"""
