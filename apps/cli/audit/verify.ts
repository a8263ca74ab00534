import { BerthError, counted, scalingFormat } from '#contracts';
import { Auditor, ChainAuditor } from '#domain/audit';
import { EXIT } from '../output/errors.js';
import { print, printJson } from '../output/print.js';
import { replay, sourceOf, type SourceFlags } from './replay.js';

export async function verify(flags: SourceFlags & { head?: string[] }): Promise<void> {
  const sought = new Set(flags.head?.map((hash) => hash.trim().toLowerCase()));
  if ([...sought].some((hash) => !/^[0-9a-f]{64}$/.test(hash)))
    throw new BerthError('invalid', '--head: expected 64 hexadecimal digits');
  const auditor = new Auditor();
  const scaling = new ChainAuditor(scalingFormat);
  const restores: { position: number; lostPosition?: number }[] = [];
  for await (const lines of replay(await sourceOf(flags), 'wanted')) {
    for (const { store, entry, event: parsed } of lines) {
      if (sought.size > 0) sought.delete(entry.hash);
      const event = (store === 'ledger' ? auditor : scaling).see(entry, parsed);
      if (event?.type === 'timeline.started' && event.data.reason === 'restored')
        restores.push({ position: event.position, lostPosition: event.data.lostPosition });
    }
  }
  auditor.end();

  const { head } = auditor;
  const violations = [
    ...auditor.violations.map((violation) => ({ store: 'ledger', ...violation })),
    ...scaling.violations.slice(0, 1).map((violation) => ({ store: 'autoscaler', ...violation })),
    ...[...sought].map((hash) => ({
      store: 'ledger',
      position: head.position,
      message: `the ledger ends, and no event has the hash ${hash}; it was cut short or rewritten`,
    })),
  ];
  const ok = violations.length === 0;
  if (!ok) process.exitCode = EXIT.failure;
  if (flags.json) return printJson({ ok, head, autoscalerHead: scaling.head, restores, violations });

  const untold = auditor.violationCount - auditor.violations.length;
  const lines = [
    ...restores.map(
      ({ position, lostPosition }) =>
        `position ${position}: restored from a backup; events up to position ${lostPosition} of the earlier timeline were seen and lost`,
    ),
    ...violations.map(
      ({ store, position, message }) =>
        `${store === 'ledger' ? '' : `${store} `}position ${position}: ${message}`,
    ),
    untold > 0 && `and ${untold} more`,
    ok ? `ok: ${counted(head.position, 'event')}, head ${head.hash}` : 'the audit failed',
    ok &&
      scaling.head.position > 0 &&
      `ok: ${counted(scaling.head.position, 'autoscaler event')}, head ${scaling.head.hash}`,
  ];
  await print(lines.filter(Boolean).join('\n'));
}
