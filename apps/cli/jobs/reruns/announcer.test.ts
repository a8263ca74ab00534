import { expect, it, onTestFinished } from 'vitest';
import { divertNotes } from '../../output/print.js';
import { RerunAnnouncer } from './announcer.js';

it("tells a large array's first reruns, and counts the rest by cause", () => {
  const notes = [];
  divertNotes((text) => notes.push(text));
  onTestFinished(() => divertNotes(undefined));
  const announcer = new RerunAnnouncer({ id: 'j', total: 1000 });
  for (let task = 0; task < 1000; task++) {
    const reason = task < 999 ? 'DRAINED' : 'OOM';
    announcer.announce({ task, number: 1, node: 'n', reason, verdict: { outcome: 'REQUEUED' } });
  }
  announcer.tellRest();
  expect(notes.slice(9)).toEqual([
    'berth: j: attempt 1 of task 9 was stopped by a drain on n; it runs again\n',
    'berth: j: 989 more reruns, where the attempt before was stopped by a drain\n',
    'berth: j: 1 more rerun, where the attempt before was killed for memory\n',
  ]);
});
