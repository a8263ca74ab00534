import { ask, type Bus } from '#bus';
import { advice, MEASURE_WITHIN_MS, subjectOf, type Result } from '#contracts';
import type { Adviser } from './core/ports.js';

const TIMEOUT_MS = 1500;

export function busAdviser(bus: Bus): Adviser {
  return async (name, input) => {
    const timeoutMs = TIMEOUT_MS + (name === 'gateway.measure' ? MEASURE_WITHIN_MS : 0);
    const answer = await ask(bus, subjectOf(name), input, timeoutMs).catch(() => undefined);
    return advice[name].result.safeParse(answer).data as Result<typeof name> | undefined;
  };
}
