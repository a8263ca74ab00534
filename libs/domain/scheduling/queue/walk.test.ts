import { expect, it } from 'vitest';
import { TestPlanner } from '../../testing/index.js';

const PROJECTS = 150;

/** A full cluster, in which each of many projects runs one task and has more that wait. */
function saturated() {
  const rig = new TestPlanner();
  for (let node = 0; node < PROJECTS; node++) rig.join(`n${node}`, { cpu: 1 });
  for (let at = 0; at < PROJECTS; at++) rig.submit({ project: `p${at}`, array: 100 });
  expect(rig.run()).toBe(PROJECTS);
  /** Ends the project's task a millisecond later, and gives the projects that are placed then. */
  const endOneOf = (project: string): string[] => {
    const from = rig.all('attempt.placed').length;
    rig.end([...rig.cluster.attempts.values()].find(({ job }) => job.project === project)!.id);
    rig.run(1);
    return rig
      .all('attempt.placed')
      .slice(from)
      .map((placed) => placed.project);
  };
  return { rig, endOneOf };
}

it('gives each freed slot to the project that then holds least, in an order that is kept between plans', () => {
  const { endOneOf } = saturated();
  for (let turn = 0; turn < 100; turn++) {
    const project = `p${(turn * 37) % PROJECTS}`;
    expect(endOneOf(project)).toEqual([project]);
  }
});

it('lets newcomers and urgent work into the order that is kept, and forgets what was cancelled', () => {
  const { rig, endOneOf } = saturated();
  rig.apply({ kind: 'Project', name: 'p9', urgentPriority: 5 });
  endOneOf('p0');
  const cancelled = rig.submit({ project: 'gone' });
  rig.submit({ project: 'new' });
  rig.submit({ project: 'p9', priority: 5 });
  rig.run(1);
  expect(endOneOf('p1')).toEqual(['p9']);
  rig.cancel(cancelled);
  expect(endOneOf('p2')).toEqual(['new']);
});

it('places work on other nodes once the freed room has run out', () => {
  const { rig, endOneOf } = saturated();
  rig.join('tiny', { cpu: 0.5 });
  endOneOf('p0');
  rig.submit({ project: 'p7', cpu: 0.5 });
  expect(endOneOf('p1')).toEqual(['p1', 'p7']);
});
