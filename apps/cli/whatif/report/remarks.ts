// A report's sentences: what was replayed, and what a reader must know before trusting its figures.
import { formatDuration, formatList } from '#contracts';
import { shortened } from '../../output/format.js';
import { COST, formatNumber, formatWait, isShown } from './measures.js';
import type { Report } from './report.js';

const SHOWN_REASONS = 10;
const SHOWN_NAME = 40;
/** A log that counts from its own zero has no time as late as this, in 1980. */
export const FIRST_DATE_MS = Date.UTC(1980, 0);

export const hasDates = ({ period }: Report): boolean => period.startMs >= FIRST_DATE_MS;

export const shortName = (name: string): string => shortened(name, SHOWN_NAME);

/** As `counted`, with thousands set apart. */
export function many(amount: number, noun: string): string {
  return `${formatNumber(amount)} ${noun}${amount === 1 ? '' : 's'}`;
}

export function formatScope(report: Report): string {
  const { jobs, all, projects, period, source } = report;
  const tasks = all.tasks === jobs ? '' : ` (${many(all.tasks, 'task')})`;
  const from = new Date(period.startMs).toISOString().slice(0, 16).replace('T', ' ');
  const length = `${formatDuration(period.endMs - period.startMs)}${hasDates(report) ? ` from ${from} UTC` : ''}`;
  return `Replayed ${many(jobs, 'job')}${tasks} of ${many(projects.length, 'project')} from ${source}, covering ${length}.`;
}

export function formatChanges({ changes }: Report): string | undefined {
  return changes.length > 0 ? `After: ${formatList(changes, 'and', SHOWN_REASONS)}.` : undefined;
}

function firstFew<Item>(items: Item[], sentenceOf: (item: Item) => string): string[] {
  const more = items.length - SHOWN_REASONS;
  const sentences = items.slice(0, SHOWN_REASONS).map(sentenceOf);
  return more > 0 ? [...sentences, `--json lists ${many(more, 'more reason')}.`] : sentences;
}

function onSkipped({ skipped }: Report): string[] {
  return firstFew(skipped, ({ count, reason, examples }) => {
    const which =
      examples.length > 0 ? ` (${examples.join(', ')}${count > examples.length ? ', ...' : ''})` : '';
    return `Skipped ${many(count, 'row')}: ${reason}${which}.`;
  });
}

function onUnfinished({ unfinished, all }: Report): string[] {
  return firstFew(unfinished, ({ reason, before, after, firstJob }) => {
    const counts =
      all.after && before !== after
        ? `${many(before, 'task')} before and ${formatNumber(after)} after`
        : many(before, 'task');
    return `${counts} did not run to the end: ${reason} (first: job ${shortName(firstJob)}).`;
  });
}

function onDurations({ all: { lowerBounds, estimates } }: Report): string[] {
  return [
    lowerBounds > 0 &&
      `The duration of ${many(lowerBounds, 'task')} is only a lower bound: cut short, or still running when the log ends. Waits may be too low.`,
    estimates > 0 && `The duration of ${many(estimates, 'task')} that never ran is only an estimate.`,
  ].filter((remark) => remark !== false);
}

function onWaits({ all }: Report): string[] {
  const remarks = (['before', 'after'] as const).flatMap((run) => {
    const { waits = 0, meanWaitMs } = all[run]?.onlyHere ?? {};
    return waits > 0
      ? `Waits are of the tasks that start in both runs. They leave out ${many(waits, 'task')} that started only ${run}, with a mean wait of ${formatWait(meanWaitMs ?? 0)}.`
      : [];
  });
  if (all.recorded && all.recorded.waits < all.before.waits)
    remarks.push(
      `The recorded figures are of ${formatNumber(all.recorded.waits)} of the ${many(all.before.waits, 'task')} compared: the log has no start for the rest.`,
    );
  return remarks;
}

function onCost({ all, unpricedNodes }: Report): string[] {
  if (!isShown(all, COST)) return ['No node has a price, so the cost is not known.'];
  const leftOut = unpricedNodes > 0 ? ` It leaves out ${many(unpricedNodes, 'node')} with no price.` : '';
  return [`Cost is that of the nodes, busy or idle, divided among projects by what they held.${leftOut}`];
}

function onPeriod({ all, period }: Report): string[] {
  const lengthMs = period.endMs - period.startMs;
  const isOverrun = [all.before, all.after].some((figures) => (figures?.lastEndMs ?? 0) > 1.01 * lengthMs);
  const subject = isShown(all, COST) ? 'Utilisation and cost are' : 'Utilisation is';
  return isOverrun
    ? [`${subject} of the ${formatDuration(lengthMs)} covered, without the work that runs on past them.`]
    : [];
}

export function remarksOf(report: Report): string[] {
  return [
    ...[onSkipped, onDurations, onUnfinished, onWaits, onPeriod, onCost].flatMap((on) => on(report)),
    ...report.notes,
  ];
}
