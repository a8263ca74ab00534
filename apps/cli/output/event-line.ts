import { eventData, type StoredEvent } from '#contracts';
import { shortened } from './format.js';
import { plain } from './print.js';

const TYPE_WIDTH = Math.max(...Object.keys(eventData).map((type) => type.length));

/** The simple fields; `--json` has the rest. */
export function formatEvent(event: StoredEvent, actor = event.actor): string {
  const { position, time, type, data } = event;
  const fields = Object.entries(data).flatMap(([key, value]) => {
    if (typeof value === 'object' || key.endsWith('AtMs')) return [];
    const text = shortened(String(value), 80);
    return `${key}=${/[\s"]/.test(text) ? JSON.stringify(text) : text}`;
  });
  return plain(
    [String(position).padStart(6), time, type.padEnd(TYPE_WIDTH), actor, fields.join(' ')].join('  '),
  );
}
