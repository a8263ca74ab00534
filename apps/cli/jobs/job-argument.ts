import { InvalidArgumentError } from 'commander';
import { jobReference, numberedPrefix } from '#contracts';

/** The help of an argument that is given to `client.findJob`. */
export const JOB_HELP = "a job's id, its name, or the start of its id";

/** Checks such an argument before there is a connection. */
export function jobArgument(typed: string): string {
  if (!jobReference.safeParse(typed).success || typed.trim() === '')
    throw new InvalidArgumentError('Expected a job\'s id or name, as "berth jobs" lists them.');
  return typed;
}

/** For several jobs. `berth wait "$ids"` passes several ids as one argument, but a name may hold spaces, so names are parted by lines. */
export function jobArguments(typed: string, earlier: string[] = []): string[] {
  const words = typed.trim().split(/\s+/);
  for (const word of words.every((it) => numberedPrefix(it)) ? words : typed.trim().split(/\s*\n\s*/))
    earlier.push(jobArgument(word));
  return earlier;
}
