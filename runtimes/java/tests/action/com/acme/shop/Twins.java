package com.acme.shop;

import java.io.InputStream;
import java.lang.reflect.Array;
import java.lang.reflect.Field;
import java.lang.reflect.Modifier;
import java.security.Provider;
import java.util.IdentityHashMap;
import java.util.Map;

/** Copies a generator's memory behind the agent's back. The copy goes on as a clone would if nothing reseeded it. */
final class Twins {
    private final Map<Object, Object> copies = new IdentityHashMap<>();

    static Object of(Object original) throws Exception {
        return new Twins().copy(original);
    }

    static Field field(String owner, String name) throws Exception {
        Field field = Class.forName(owner).getDeclaredField(name);
        field.setAccessible(true);
        return field;
    }

    private Object copy(Object original) throws Exception {
        if (original == null || original instanceof String || original instanceof Provider || original instanceof Enum
                || original instanceof InputStream || original instanceof java.io.File
                || original.getClass().isSynthetic()) {
            return original;
        }
        if (copies.containsKey(original)) {
            return copies.get(original);
        }
        Class<?> type = original.getClass();
        if (type.isArray()) {
            Object array = Array.newInstance(type.getComponentType(), Array.getLength(original));
            System.arraycopy(original, 0, array, 0, Array.getLength(original));
            return array;
        }
        Object unsafe = field("sun.misc.Unsafe", "theUnsafe").get(null);
        Object twin = unsafe.getClass().getMethod("allocateInstance", Class.class).invoke(unsafe, type);
        copies.put(original, twin);
        for (; type != null; type = type.getSuperclass()) {
            for (Field field : type.getDeclaredFields()) {
                if (!Modifier.isStatic(field.getModifiers())) {
                    field.setAccessible(true);
                    field.set(twin, field.getType().isPrimitive() ? field.get(original) : copy(field.get(original)));
                }
            }
        }
        return twin;
    }
}
