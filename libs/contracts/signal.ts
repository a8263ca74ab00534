import { z } from 'zod';
import { count } from './names.js';
import { didYouMean } from './parse.js';
import { durationMs } from './quantity.js';

/** With the numbers that Linux gives them on x86 and Arm. */
// prettier-ignore
const NUMBERS = {
  HUP: 1, INT: 2, QUIT: 3, ABRT: 6, KILL: 9, USR1: 10, USR2: 12, ALRM: 14, TERM: 15, CONT: 18, STOP: 19, TSTP: 20,
  URG: 23, XCPU: 24, WINCH: 28,
};

export const signalName = z.enum(Object.keys(NUMBERS) as (keyof typeof NUMBERS)[]);
export type SignalName = z.infer<typeof signalName>;

function signalOf(typed: string, context: z.RefinementCtx): SignalName {
  const bare = typed.trim().toUpperCase().replace(/^SIG/, '');
  const found = signalName.options.find((name) => name === bare || String(NUMBERS[name]) === bare);
  if (found) return found;
  const advice = didYouMean(bare, signalName.options) || `; expected one of ${signalName.options.join(', ')}`;
  context.addIssue({
    code: 'custom',
    message: `${JSON.stringify(typed)} is not a signal that can be sent${advice}`,
  });
  return z.NEVER;
}

/** Also takes `sigusr1` and `10`. */
export const signalInput = z.string().max(64).transform(signalOf);

/**
 * Which of a task's processes get a signal, if not those of its own that are prepared for it. `main`: only the one that
 * its command started as. `exec`: those of each command that runs beside it.
 */
export const signalTarget = z.enum(['main', 'exec']);
export type SignalTarget = z.infer<typeof signalTarget>;

/** A signal that comes this long before the SIGTERM of a timeout, drain or preemption. */
export const warning = z.strictObject({ signal: signalName, beforeMs: count, to: signalTarget.optional() });
export type Warning = z.infer<typeof warning>;

const DEFAULT_WARNING = '60s';

/** Such as `USR1@90s`. */
export const warningInput = z
  .string()
  .max(64)
  .transform((typed, context): Warning => {
    const [name = '', ...time] = typed.split('@');
    const signal = signalOf(name, context);
    if (['KILL', 'STOP', 'TSTP'].includes(signal))
      context.addIssue({ code: 'custom', message: `${signal} would stop the task, and not warn it` });
    const before = durationMs.safeParse(time.length > 0 ? time.join('@') : DEFAULT_WARNING);
    if (!before.data)
      context.addIssue({ code: 'custom', message: 'expected a signal and a time, such as USR1@90s' });
    return { signal, beforeMs: before.data ?? 0 };
  });

/**
 * When a task that was warned gets its SIGTERM. A warning that came late puts that off, but by no more than half the
 * time that was left: the task may need the other half to act on SIGTERM.
 */
export function termTimeAfterWarning(
  { beforeMs }: Warning,
  warnedAtMs: number,
  { termAtMs, killAtMs }: { termAtMs: number; killAtMs: number },
): number {
  return Math.max(termAtMs, warnedAtMs + Math.min(beforeMs, Math.floor((killAtMs - warnedAtMs) / 2)));
}

/** Running tasks that a change does not reach, since their workers are of release 0.1.0. */
export const unreached = z.strictObject({ tasks: count, nodes: z.array(z.string()) });
export type Unreached = z.infer<typeof unreached>;
