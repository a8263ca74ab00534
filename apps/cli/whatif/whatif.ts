import { counted } from '#contracts';
import { replay, type History, type Outcome, type Scenario } from '#domain/whatif';
import { note, print, printJson } from '../output/print.js';
import { changesOf, loadObjects } from './changes.js';
import type { WhatifFlags } from './flags.js';
import { invalidAt } from './invalid-at.js';
import { loadHistory } from './load-history.js';
import { OutputFiles } from './output-files.js';
import { withProgress } from './progress.js';
import { formatPage, formatReport, reportOf } from './report/index.js';
import { formatStarts } from './starts.js';

function replayed(history: History, scenario: Scenario, which = ''): Promise<Outcome> {
  const doing = `replaying ${counted(history.jobs.length, 'job')}${which}`;
  if (!process.stderr.isTTY) note(doing);
  return withProgress(doing, (advance) => {
    const steps = replay(history, scenario);
    for (;;) {
      const step = steps.next();
      if (step.done) return step.value;
      advance(step.value.jobs / (step.value.totalJobs || 1));
    }
  });
}

export async function whatif(flags: WhatifFlags): Promise<void> {
  const log = flags.swf ?? flags.sacct;
  const inputs = [log ?? flags.file ?? [], flags.apply ?? []].flat();
  if (inputs.filter((path) => path === '-').length > 1)
    throw invalidAt('--apply', 'standard input can be read only once');
  const outputs = new OutputFiles(inputs);
  const startsFile = outputs.claim('--starts', flags.starts);
  const htmlFile = outputs.claim('--html', flags.html);
  const objects = await loadObjects(flags.apply);
  const { history, source, zeroMs } = await loadHistory(flags);
  const { scenario, told, notes } = changesOf(history, flags, objects);

  // Another scheduler's log ran under neither policy. There the policy holds for both replays, and the log's own
  // waits are what it is compared with.
  const baseline: Scenario = log === undefined ? {} : { policy: flags.policy };
  const isEasy = flags.policy === 'easy';
  if (isEasy && log === undefined) told.push('the policy easy');
  else if (isEasy)
    notes.push('The policy is easy: first come, first served, with backfill around one reservation.');
  // The changes go first, so that one that is refused costs no replay.
  const after = told.length > 0 ? await replayed(history, scenario, ' with the changes') : undefined;
  const before = await replayed(history, baseline, after && ' without them');

  const replays = { history: { ...history, notes: [...history.notes, ...notes] }, before, after };
  const report = reportOf({ ...replays, source, changes: told, addedNodes: scenario.addNodes });
  try {
    startsFile?.write(formatStarts(after ?? before, zeroMs));
    htmlFile?.write([formatPage(report, replays)]);
  } finally {
    // A full disk should not cost the figures too.
    await (flags.json ? printJson(report) : print(await formatReport(report)));
  }
}
