import { expect, it } from 'vitest';
import { TestLedger } from '../../testing/index.js';

const claim = {
  apiVersion: 'resource.k8s.io/v1',
  kind: 'ResourceClaim',
  metadata: { name: 'nic' },
  spec: { devices: { requests: [{ name: 'r', exactly: { deviceClassName: 'nics' } }] } },
};
const group = { kind: 'Group', name: 'g', bundles: [{ cpu: 1, claims: ['nic'] }] };
const job = { kind: 'Job', command: ['true'], group: 'g' };

function apply(ledger, ...objects) {
  return ledger.apply(...objects).map(({ kind, action }) => `${kind} ${action}`);
}

it('applies objects that refer to each other, in any order, and again without change', () => {
  const ledger = new TestLedger();
  expect(apply(ledger, job, group, claim)).toEqual(['Job created', 'Group created', 'ResourceClaim created']);
  expect(ledger.last('group.created').bundles[0].claims[0].devices.requests[0].name).toBe('r');
  ledger.restart();
  expect(
    ledger.after(() =>
      expect(apply(ledger, group, claim)).toEqual(['Group unchanged', 'ResourceClaim unchanged']),
    ),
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
  const ledger = new TestLedger();
  expect(() => apply(ledger, ...objects)).toThrow(message);
  expect(ledger.events).toEqual([]);
});
