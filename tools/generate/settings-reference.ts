import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { z } from 'zod';
import { DEFAULT_PORTS, serviceSettings } from '#service';
import { ROOT, type Generated } from './generator.js';

function row([name, field]: [string, z.ZodType]): string {
  const notes = [
    field.description,
    field instanceof z.ZodPrefault && `Default: ${String(field.def.defaultValue)}.`,
    !field.safeParse(undefined).success && 'Required.',
  ];
  const names = field.meta()?.secret ? `\`${name}\`, \`${name}_FILE\`` : `\`${name}\``;
  return `| ${names} | ${notes.filter(Boolean).join(' ')} |`;
}

function table(title: string, fields: [string, z.ZodType][]): string {
  return [`### Settings of ${title}\n`, '| Variable | Meaning |', '| --- | --- |', ...fields.map(row)].join(
    '\n',
  );
}

/** An application is no library, so its settings are found in the build. */
async function ownSettings(service: string): Promise<string> {
  const exported = (await import(
    pathToFileURL(join(ROOT, `dist/apps/${service}/settings.js`)).href
  )) as object;
  const schemas = Object.values(exported).filter((value) => value instanceof z.ZodObject);
  const fields = schemas.flatMap(({ shape }) => Object.entries<z.ZodType>(shape));
  return table(
    service,
    fields.filter(([name]) => !(name in serviceSettings.shape)),
  );
}

export async function settingsReference(): Promise<Generated[]> {
  const own = await Promise.all(Object.keys(DEFAULT_PORTS).map(ownSettings));
  const text = [table('every service', Object.entries(serviceSettings.shape)), ...own].join('\n\n');
  return [{ path: 'docs/reference.md', section: 'settings', text }];
}
