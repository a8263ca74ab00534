import { formatJobUsage, type JobSummary } from '#contracts';

/** A shorter job is mostly its own start, and what it used says nothing of what to reserve. */
export const WORTH_TELLING_MS = { waited: 1000, attached: 10_000 };

/** What an ended job used, if its tasks ran for at least this long in all. */
export function describeUsage({ id, usage }: JobSummary, leastMs: number): string | undefined {
  return usage && usage.ranMs >= leastMs ? `${id} used ${formatJobUsage(usage)}` : undefined;
}
