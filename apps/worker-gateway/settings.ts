import type { z } from 'zod';
import { positiveDurationMs, serviceSettings } from '#service';

export const gatewaySettings = serviceSettings.extend({
  BERTH_CLOSED_TIMEOUT: positiveDurationMs
    .optional()
    .describe("From the close of a worker's connection to its node's death. Default: 10s."),
  BERTH_SILENCE_TIMEOUT: positiveDurationMs
    .optional()
    .describe("From a worker's last message to its node's death. Default: 30s."),
  BERTH_ACK_TIMEOUT: positiveDurationMs
    .optional()
    .describe('How long a worker has to acknowledge an attempt. Default: 10s.'),
});
export type Settings = z.output<typeof gatewaySettings>;
