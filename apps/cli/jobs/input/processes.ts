import { readdirSync, readFileSync, readlinkSync } from 'node:fs';

/** Of the hundredths of a second that /proc counts in. A wrapper such as npx can start us this much later. */
const SAME_START_TICKS = 500;

interface ProcessStatus {
  group: number;
  /** Of its controlling terminal, or -1. */
  foregroundGroup: number;
  startTicks: number;
}

/** What Linux says of a process. Nothing elsewhere, or once it is gone. */
export function statusOf(pid: string): ProcessStatus | undefined {
  try {
    const text = readFileSync(`/proc/${pid}/stat`, 'latin1');
    const fields = text.slice(text.lastIndexOf(')') + 2).split(' ');
    return { group: Number(fields[2]), foregroundGroup: Number(fields[5]), startTicks: Number(fields[19]) };
  } catch {
    return undefined;
  }
}

function targetOf(pid: string, descriptor: number): string | undefined {
  try {
    return readlinkSync(`/proc/${pid}/fd/${descriptor}`);
  } catch {
    return undefined;
  }
}

/**
 * Whether standard input is the standard output of a process that was started with us, as in a shell's pipeline.
 * A pipe that was merely inherited, from a CI runner, ssh or a parent program, is not.
 */
export function isInPipeline(): boolean {
  const [own, pipe] = [statusOf('self'), targetOf('self', 0)];
  if (!own || !pipe) return false;
  const isFeeder = (pid: string): boolean =>
    targetOf(pid, 1) === pipe &&
    own.startTicks - (statusOf(pid)?.startTicks ?? -Infinity) <= SAME_START_TICKS;
  return readdirSync('/proc').some(
    (pid) => /^\d+$/.test(pid) && Number(pid) !== process.pid && isFeeder(pid),
  );
}
