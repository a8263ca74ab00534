const KIB = 1024;

/** Past any of these a request is refused before it is decided. */
export const LIMITS = {
  /** One HTTP or NATS request. Under the 1 MB that a NATS message holds. */
  requestBytes: 900 * KIB,
  /** A job, group, node offer or applied object, as it is stored in its event. */
  specBytes: 512 * KIB,
  /** Levels of JSON or YAML nesting. */
  nesting: 32,
  /** One argument or environment value; Linux refuses to exec a longer one. */
  argumentBytes: 128 * KIB - 1,
  arraySize: 1_000_000,
  taskIndex: 1_999_999,
  /** Named by ranges with a step, such as `0-99:2`, in one request. */
  steppedTasks: 2_000_000,
  /** A sweep's parameters, as they are stored. */
  parametersBytes: 256 * KIB * KIB,
  /** One row of them. Any of its values fits a variable, with its name. */
  rowBytes: 120 * KIB,
  columns: 1000,
  /** The rows that one request asks for. */
  rowsAtOnce: 1000,
  /** The jobs that one job depends on, under one condition. */
  parents: 20_000,
  /** In one `jobs.cancel`. */
  cancelledJobs: 1000,
  /** In one retry: the jobs that it names, and those downstream of them. The ids of them all fit one reply. */
  retriedJobs: 1000,
  retriedDownstream: 20_000,
  gangSize: 4096,
  bundles: 4096,
  /** In one `apply` that is stored in parts: those, its objects, their JSON, and the dependencies of its jobs. */
  appliedParts: 128,
  appliedObjects: 25_000,
  appliedBytes: 64 * KIB * KIB,
  appliedEdges: 1_000_000,
  /** In an `apply` that holds its objects itself. The reply to more might not fit a NATS message. */
  requestObjects: 5000,
  /** In one `job.describe`. */
  describedJobs: 1000,
  /** Labels, selector terms, custom resources, claims or secrets on one thing. */
  entries: 64,
  /** Applied projects, how many levels their tree has, and the weight of one. */
  projects: 20_000,
  projectDepth: 16,
  projectWeight: 1e12,
  retries: 1000,
  /** A renewal can be a second old when it arrives. */
  shortestLeaseMs: 2000,
  longestLeaseMs: 24 * 3_600_000,
  /** Whatever the worker offers: the ids of them all and the largest offer must fit one request when it registers. */
  attemptsPerNode: 10_000,
  /** A worker gives back an attempt that has been queued ahead for this long. */
  queuedAheadMs: 500,
  /** One chunk of output or input, or one part of a file. */
  blobBytes: 256 * KIB,
  /** The body of one packet, which with its JSON stays under `requestBytes`. */
  packetBodyBytes: 768 * KIB,
  /** One chunk of output where it travels in JSON. */
  logChunkBytes: 64 * KIB,
  /** Open at once in one tunnel. */
  tunnelChannels: 256,
  /** One message from a worker. */
  workerFrameBytes: 4 * KIB * KIB,
  /** A shipped folder, compressed. */
  workdirBytes: 100 * KIB * KIB,
  workdirUnpackedBytes: KIB * KIB * KIB,
  /** Files, links and folders in a shipped folder. */
  workdirEntries: 100_000,
  /** One file given to `berth apply`. With its aliases written out, it may reach `appliedBytes`. */
  manifestBytes: 16 * KIB * KIB,
  /** The keys and values of one file, with its aliases written out. Each takes up to a kilobyte while it is read. */
  manifestValues: 2_000_000,
  /** Events in one page or snapshot chunk; a single larger item still travels, alone. */
  pageBytes: 512 * KIB,
  /** How long a query may be asked to wait. */
  waitMs: 30_000,
  /** How long a command's reply is kept under its idempotency key. */
  idempotencyWindowMs: 24 * 3_600_000,
} as const;
