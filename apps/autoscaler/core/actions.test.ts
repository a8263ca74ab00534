import { expect, it } from 'vitest';
import { commands, parse } from '#contracts';
import { drainNode, retireNode } from '#domain/cluster';
import { about } from '#domain/scaling';
import { TestFleet } from '#domain/testing/fleet';
import { InstanceActions } from './actions.js';

it('drains and dismisses a terminated instance whose node joins after all', async () => {
  const pool = new TestFleet().type('one', { cpu: 1 }, { min: 1 });
  pool.launch();
  const instance = pool.fleet.instances.get('one-1');
  pool.recordScaling({ type: 'instance.terminated', data: about(instance) });
  pool.join('one-1');

  const decisions = {
    'node.drain': (context, input) => drainNode(context, input),
    'node.retire': (context, { node, ifEmpty }) => retireNode(context, node, ifEmpty),
  };
  const gcs = {
    async call(name, input) {
      if (name !== 'token.revoke')
        pool.decide((context) => decisions[name](context, parse(commands[name].input, input)));
      return { position: pool.cluster.position };
    },
  };
  const writer = { commit: async () => undefined, record: (_, facts) => pool.recordScaling(...facts) };
  const actions = new InstanceActions({ gcs }, writer, { reach: async () => undefined });
  const dismiss = () => actions.perform(instance, { do: 'dismiss', reason: 'its provider still lists it' });

  await expect(dismiss()).rejects.toThrow('its node is in use');
  await dismiss();
  expect([pool.cluster.nodes.get('one-1').life, instance.state]).toEqual(['retired', 'TERMINATING']);
});
