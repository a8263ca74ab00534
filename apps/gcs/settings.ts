import { z } from 'zod';
import { bytes, durationMs, lease } from '#contracts';
import {
  databaseSettings,
  positiveDurationMs,
  secret,
  serviceSettings,
  tokenSetting,
  wholeNumber,
} from '#service';

const ladder = z
  .string()
  .transform((list): (string | number)[] => list.split(','))
  .pipe(z.array(bytes))
  .refine(
    (steps) => steps.every((step, index) => step > (steps[index - 1] ?? 0)),
    'must be sizes that rise, such as 8Gi,16Gi,64Gi',
  );

const streamLimit = bytes.refine((amount) => amount >= 2 ** 20, 'must be at least 1Mi');
const age = positiveDurationMs.refine((amount) => amount >= 1000, 'must be at least 1s');

export const gcsSettings = serviceSettings
  .extend({
    ...databaseSettings.shape,
    BERTH_ADMIN_TOKEN: secret(tokenSetting, "The first administrator's token. It can create the others."),
    BERTH_MEMORY_LADDER: ladder
      .optional()
      .describe(
        'Reservations to try after a kill for memory, such as `8Gi,16Gi,64Gi`. Default: each doubles the last.',
      ),
    BERTH_YIELD_AFTER: positiveDurationMs
      .optional()
      .describe('How long a partly lost group may keep bundles that an older one needs. Default: 1m.'),
    BERTH_ADMIT_WITHIN: positiveDurationMs
      .optional()
      .describe('How long workers have to admit a gang or an at-most-once task. Default: 10s.'),
    BERTH_LEASE: lease
      .optional()
      .describe(
        'How long a task may run without contact with the cluster before it is paused, unless its job sets a lease of its own. Default: 2m.',
      ),
    BERTH_MAX_GRACE: positiveDurationMs
      .optional()
      .describe('The longest grace period that a job gets, whatever it asks for. Default: 1h.'),
    BERTH_USAGE_HALF_LIFE: positiveDurationMs
      .optional()
      .describe('The time after which past use counts only half against a fair share. Default: 1d.'),
    BERTH_MIN_RUN_TIME: durationMs
      .optional()
      .describe('How long work must have run before it may be preempted. Default: 10s.'),
    BERTH_RETRY_BACKOFF: durationMs
      .optional()
      .describe(
        'How long a task waits for its first retry. The wait doubles with each retry, up to ten times this value. Default: 1s.',
      ),
    BERTH_BACKLOG_LIMIT: bytes
      .optional()
      .describe(
        'The total size, as JSON, of the unfinished jobs and groups that one project may have. Default: 256Mi.',
      ),
    BERTH_REQUESTS_PER_SECOND: wholeNumber(1, 1e9)
      .optional()
      .describe('How many requests each token may send in a second. Default: 10000.'),
    BERTH_OUTPUT_LIMIT: streamLimit
      .prefault('1Gi')
      .describe(
        'How much of each stream of an attempt is stored: half from its start, and half from its end.',
      ),
    BERTH_INPUT_LIMIT: streamLimit
      .prefault('16Gi')
      .describe(
        "How much of a job's standard input is kept for a rerun. Longer input can be read only once.",
      ),
    BERTH_RESULTS_LIMIT: bytes
      .prefault('4Gi')
      .describe('The largest results of one task that are stored. Larger ones stay on their node.'),
    BERTH_S3_URL: z
      .string()
      .regex(/^s3:\/\/[^/]/, 'must be like s3://bucket or s3://bucket/prefix')
      .optional()
      .describe(
        'Where output, input, folders, results and archived events are stored, as `s3://bucket/prefix`. Default: in the database.',
      ),
    BERTH_S3_ENDPOINT: z
      .url({ protocol: /^https?$/, error: 'must be like https://host:port' })
      .optional()
      .describe("The address of an S3-compatible service. Default: Amazon's."),
    BERTH_S3_REGION: z.string().optional().describe("The bucket's region. Default: us-east-1."),
    BERTH_S3_ACCESS_KEY: secret(
      z.string().optional(),
      "The access key's id. Default: as AWS tools find theirs, such as the machine's role.",
    ),
    BERTH_S3_SECRET_KEY: secret(z.string().optional(), "That key's secret."),
    BERTH_RETENTION: age
      .optional()
      .describe(
        "How long an ended job's output, results and shipped folder are kept, such as `30d`. Default: for ever.",
      ),
    BERTH_ARCHIVE_AFTER: age
      .optional()
      .describe(
        'The age at which events move to the blob store, such as `90d`. They stay readable. Default: never.',
      ),
    BERTH_SNAPSHOT_EVERY: wholeNumber(1, 1e9)
      .optional()
      .describe('The least number of events between two snapshots. Default: 20000.'),
  })
  .refine((settings) => settings.BERTH_ADMIN_TOKEN !== settings.BERTH_SERVICE_TOKEN, {
    path: ['BERTH_ADMIN_TOKEN'],
    message: 'must differ from BERTH_SERVICE_TOKEN',
  })
  .refine((settings) => !settings.BERTH_S3_ACCESS_KEY === !settings.BERTH_S3_SECRET_KEY, {
    path: ['BERTH_S3_SECRET_KEY'],
    message: 'must be given together with BERTH_S3_ACCESS_KEY',
  })
  .refine(
    (settings) => settings.BERTH_S3_URL || !(settings.BERTH_S3_ENDPOINT ?? settings.BERTH_S3_ACCESS_KEY),
    {
      path: ['BERTH_S3_URL'],
      message: 'is required with the other S3 settings',
    },
  );
export type Settings = z.output<typeof gcsSettings>;
