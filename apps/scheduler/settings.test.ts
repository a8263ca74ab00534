import { readSettings } from '#service';
import { expect, it } from 'vitest';
import { schedulerSettings } from './settings.js';

const read = (environment: Record<string, string>) =>
  readSettings(schedulerSettings, {
    BERTH_NATS_URL: 'nats://127.0.0.1:1',
    BERTH_SERVICE_TOKEN: 'x'.repeat(16),
    ...environment,
  });

it('takes a filter timeout of 0, and refuses a negative one', () => {
  expect(read({ BERTH_FILTER_TIMEOUT: '0' }).BERTH_FILTER_TIMEOUT).toBe(0);
  expect(() => read({ BERTH_FILTER_TIMEOUT: '-1s' })).toThrow(/BERTH_FILTER_TIMEOUT: must not be negative/);
});

it('reads the feature gate, and refuses one that it does not know', () => {
  expect(read({ BERTH_FEATURE_GATES: 'filtertimeout = False,' }).BERTH_FEATURE_GATES).toEqual({
    FilterTimeout: false,
  });
  expect(() => read({ BERTH_FEATURE_GATES: 'FilterTimeOff=true' })).toThrow(
    /BERTH_FEATURE_GATES: expected FilterTimeout/,
  );
});
