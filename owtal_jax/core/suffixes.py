"""The extensions of video and feature files, for listing folders and for matching ids alike."""

USUAL_VIDEO = (
    *(".3gp", ".avi", ".flv", ".m2ts", ".m4v", ".mkv", ".mov", ".mp4"),
    *(".mpeg", ".mpg", ".mts", ".ogv", ".ts", ".webm", ".wmv"),
)
VIDEO = (
    *USUAL_VIDEO,
    *(".3g2", ".3gpp", ".amv", ".asf", ".dav", ".divx", ".dv", ".f4v", ".gif", ".gxf", ".ismv"),
    *(".ivf", ".m2p", ".m2t", ".mj2", ".mjp2", ".mod", ".mpe", ".mxf", ".nut", ".ogm", ".qt"),
    *(".rm", ".rmvb", ".tod", ".trp", ".vob", ".vro", ".wtv", ".y4m"),
    # Bare streams, without a container.
    *(".264", ".265", ".avc", ".h261", ".h263", ".h264", ".h265", ".h266", ".hevc", ".m1v"),
    *(".m2v", ".mjpeg", ".mjpg", ".mpv", ".obu", ".vc1", ".vvc"),
)
NUMPY = (".npy", ".npz")
PICKLED = (".pt", ".pth", ".pkl", ".pickle")
CSV = (".csv", ".tsv")
