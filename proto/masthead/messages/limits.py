"""The stated limits on input. Each lies well above what real sensors bring."""

MAX_MESSAGE_BYTES = 64 * 2**20
MAX_READER_REQUEST_BYTES = 1024
MAX_RIG_BYTES = 2**18
MAX_SENSORS = 32
MAX_NAME_LENGTH = 64
MAX_HULL_BOXES = 32
MAX_MASK_CORNERS = 256
MAX_SCANS_PER_FRAME = 64  # of each kind; images count as scans
MAX_MOTION_SAMPLES_PER_FRAME = 2048  # IMU samples, and navigation fixes
MAX_LIDAR_POINTS = 2_000_000
MAX_SWEPT_ARCS = 8192
MAX_RADAR_POINTS = 50_000
MAX_CONTACTS = 2_000
MAX_CONTACT_RANGE_M = 200_000.0
MAX_CONTACT_SIZE_M = 1000.0
MAX_IMAGE_PIXELS = 34_000_000  # 8K video
MAX_FRAME_PIXELS = 2 * MAX_IMAGE_PIXELS  # of all its images
MAX_IMAGE_SIDE_PX = 16_384
MAX_SAMPLE_SKEW_S = 2.0  # from a sample's stamp to its frame's
MAX_SAMPLE_LEAD_S = 0.4  # beyond a frame period, for images, scans and IMUs; a later stamp means a wrong clock
MAX_INHERITED_AGE_S = 1.0  # of a sample that a frame takes over from the one that it supersedes
MIN_BYTES_PER_S = 200  # of a reader's budget
MAX_FRAME_GAP_S = 10.0  # from one frame to the next, unless it is marked fresh_start or after_gap
