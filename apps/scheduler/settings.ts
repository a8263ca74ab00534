import { z } from 'zod';
import { durationMs } from '#contracts';
import { serviceSettings } from '#service';

const GATE = /^FilterTimeout\s*=\s*(true|false)$/i;

const featureGates = z.string().transform((typed, context) => {
  const gates = { FilterTimeout: true };
  for (const entry of typed
    .split(',')
    .map((part) => part.trim())
    .filter(Boolean)) {
    const value = GATE.exec(entry)?.[1];
    if (value) gates.FilterTimeout = value.toLowerCase() === 'true';
    else context.addIssue(`expected FilterTimeout=true or FilterTimeout=false, got ${JSON.stringify(entry)}`);
  }
  return gates;
});

export const schedulerSettings = serviceSettings.extend({
  BERTH_HOLD_AFTER: durationMs
    .optional()
    .describe('How long a gang, group or large job waits before room is reserved for it. Default: 30s.'),
  BERTH_FILTER_TIMEOUT: durationMs
    .optional()
    .describe(
      "How long the search for a job's devices may take on one node. 0 means no limit. Default: 10s.",
    ),
  BERTH_FEATURE_GATES: featureGates
    .optional()
    .describe('`FilterTimeout=false` turns the filter timeout off, whatever it is set to.'),
});
export type Settings = z.output<typeof schedulerSettings>;
