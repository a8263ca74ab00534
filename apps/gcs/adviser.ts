import { ask, type Bus } from '#bus';
import { advice, subjectOf, type Result } from '#contracts';
import type { Adviser } from './core/ports.js';

const TIMEOUT_MS = 1500;

export function busAdviser(bus: Bus): Adviser {
  return async (name, input) => {
    const answer = await ask(bus, subjectOf(name), input, TIMEOUT_MS).catch(() => undefined);
    return advice[name].result.safeParse(answer).data as Result<typeof name> | undefined;
  };
}
