"""`exemplar`, our default: an ensemble trained on pseudo-labels, with nearest-neighbour novelty.

In the order in which training uses them (docs/methods.md has the equations):
    folds                     grouped cross-validation: each member leaves out some groups
    network, losses, backbone a multiple-instance teacher, and then a temporal convolutional student
    pseudo_labels             the student's targets, from the marked times and the teacher
    out_of_fold               each training video, as the member that never saw it scores it
    bank, ridge, novelty      stored training snippets: a kernel ridge classifier, and k-NN novelty
    calibration               the blend weight and the thresholds, from out-of-fold predictions
    method                    all of it, for a new video
"""
