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
      .describe('How long a task may run unheard, unless its job sets a lease of its own. Default: 2m.'),
    BERTH_MAX_GRACE: positiveDurationMs
      .optional()
      .describe('The longest grace period that a job gets, whatever it asks for. Default: 1h.'),
    BERTH_RETRY_BACKOFF: durationMs
      .optional()
      .describe(
        'How long a task waits for its first retry. It doubles with each, up to ten times this. Default: 1s.',
      ),
    BERTH_BACKLOG_LIMIT: bytes
      .optional()
      .describe('The size of the unfinished jobs and groups that one project may have. Default: 256Mi.'),
    BERTH_REQUESTS_PER_SECOND: wholeNumber(1, 1e9)
      .optional()
      .describe('The rate that each token is held to. Default: 10000.'),
    BERTH_RETENTION: positiveDurationMs
      .refine((amount) => amount >= 1000, 'must be at least 1s')
      .optional()
      .describe(
        "How long an ended job's output and shipped folder are kept, such as `30d`. Default: for ever.",
      ),
    BERTH_SNAPSHOT_EVERY: wholeNumber(1, 1e9)
      .optional()
      .describe('Events between snapshots, at least. Default: 20000.'),
  })
  .refine((settings) => settings.BERTH_ADMIN_TOKEN !== settings.BERTH_SERVICE_TOKEN, {
    path: ['BERTH_ADMIN_TOKEN'],
    message: 'must differ from BERTH_SERVICE_TOKEN',
  });
export type Settings = z.output<typeof gcsSettings>;
