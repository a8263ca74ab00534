import { commands, parse } from '#contracts';
import { expect, it } from 'vitest';
import { Scenario } from '../scenario.js';
import { applyObjects } from './apply.js';

const claim = {
  apiVersion: 'resource.k8s.io/v1',
  kind: 'ResourceClaim',
  metadata: { name: 'nic' },
  spec: { devices: { requests: [{ name: 'r', exactly: { deviceClassName: 'nics' } }] } },
};
const group = { kind: 'Group', name: 'g', bundles: [{ cpu: 1, claims: ['nic'] }] };
const job = { kind: 'Job', command: ['true'], group: 'g' };

function apply(s, ...objects) {
  const filed = parse(commands.apply.input, { objects }).objects.map((object) => ({
    object,
    project: 'default',
  }));
  return s.run((context) => applyObjects(context, filed)).map(({ kind, action }) => `${kind} ${action}`);
}

it('applies objects that refer to each other, in any order, and again without change', () => {
  const s = new Scenario();
  expect(apply(s, job, group, claim)).toEqual(['Job created', 'Group created', 'ResourceClaim created']);
  expect(s.last('group.created').bundles[0].claims[0].devices.requests[0].name).toBe('r');
  s.restart();
  expect(
    s.after(() => expect(apply(s, group, claim)).toEqual(['Group unchanged', 'ResourceClaim unchanged'])),
  ).toEqual([]);
});

it.each([
  ['objects[1]: group: project default has no group named g', [claim, job]],
  ['objects[1]: claim default/nic appears twice', [claim, claim]],
  [
    'objects[1]: claims: project default has no claim named nix; did you mean "nic"?',
    [claim, { ...group, bundles: [{ claims: ['nix'] }] }],
  ],
])('applies nothing, and says %s', (message, objects) => {
  const s = new Scenario();
  expect(() => apply(s, ...objects)).toThrow(message);
  expect(s.events).toEqual([]);
});
