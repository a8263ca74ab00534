import type { z } from 'zod';
import { positiveDurationMs, serviceSettings } from '#service';

export const gatewaySettings = serviceSettings.extend({
  BERTH_CLOSED_TIMEOUT: positiveDurationMs
    .optional()
    .describe("How long after a worker's connection closes its node is declared dead. Default: 10s."),
  BERTH_SILENCE_TIMEOUT: positiveDurationMs
    .optional()
    .describe("How long after a worker's last message its node is declared dead. Default: 30s."),
  BERTH_ACK_TIMEOUT: positiveDurationMs
    .optional()
    .describe('How long a worker has to acknowledge an attempt. Default: 10s.'),
});
export type Settings = z.output<typeof gatewaySettings>;
