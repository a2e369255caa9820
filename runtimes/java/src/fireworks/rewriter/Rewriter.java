package fireworks.rewriter;

import fireworks.agent.Hooks;
import java.lang.instrument.ClassFileTransformer;
import java.security.ProtectionDomain;
import java.util.Set;
import org.objectweb.asm.ClassReader;
import org.objectweb.asm.ClassVisitor;
import org.objectweb.asm.ClassWriter;
import org.objectweb.asm.MethodVisitor;
import org.objectweb.asm.Opcodes;

/**
 * Adds calls of {@link Hooks} to the JDK's generators. It adds no field and no branch, so it works on classes that are
 * loaded already. The JVM ignores what a transformer throws, so SelfCheck tests the outcome.
 */
public final class Rewriter implements ClassFileTransformer {
    private static final String OBJECT = "Ljava/lang/Object;";

    private final Set<Class<?>> targets;

    public Rewriter(Set<Class<?>> targets) {
        this.targets = targets;
    }

    @Override
    public byte[] transform(ClassLoader loader, String name, Class<?> loaded, ProtectionDomain domain, byte[] bytes) {
        if (loaded == null && loader != null && domain != null && name != null) {
            Hooks.loading(loader, name);
        }
        if (!targets.contains(loaded)) {
            return null;
        }
        ClassReader reader = new ClassReader(bytes);
        ClassWriter writer = new ClassWriter(reader, 0);
        reader.accept(new ClassVisitor(Opcodes.ASM9, writer) {
            @Override
            public MethodVisitor visitMethod(int access, String method, String type, String generic, String[] thrown) {
                Method visitor = new Method(super.visitMethod(access, method, type, generic, thrown));
                visitor.constructor = method.equals("<init>");
                visitor.type = type;
                choose(visitor, name, method, type);
                return visitor;
            }
        }, 0);
        return writer.toByteArray();
    }

    private static void choose(Method method, String owner, String name, String type) {
        boolean constructor = method.constructor;
        switch (owner) {
            case "java/util/concurrent/ThreadLocalRandom":
                method.onResult = name.equals("nextSeed") ? "threadLocalSeed" : null;
                method.forgetsSpare = name.equals("nextGaussian");
                break;
            case "java/security/SecureRandom":
                method.onEntry = name.equals("nextBytes") || name.equals("generateSeed") ? "secureDraw" : null;
                method.onResult = name.equals("generateSeed") ? "generatedSeed" : null;
                break;
            case "java/security/SecureRandomSpi":
                method.onExit = constructor ? "madeEngine" : null;
                break;
            case "sun/security/provider/SecureRandom":
                method.onEntry = name.equals("engineNextBytes") ? "sha1Draw" : null;
                method.onSeed = name.equals("engineSetSeed") ? "sha1Seeded" : null;
                break;
            case "sun/security/provider/NativePRNG$RandomIO":
                method.onEntry = name.equals("ensureBufferValid") ? "pass" : null;
                break;
            case "sun/security/provider/AbstractDrbg":
                method.onEntry = name.equals("engineNextBytes") ? "pass" : null;
                method.onExit = constructor ? "unseeded" : null;
                break;
            case "java/util/Random":
                method.onEntry = name.equals("next") ? "draw" : name.equals("nextGaussian") ? "pass" : null;
                method.onExit = constructor && type.equals("()V") ? "unseeded" : null;
                method.onSeed = (constructor || name.equals("setSeed")) && type.equals("(J)V") ? "seeded" : null;
                method.onResult = name.equals("seedUniquifier") ? "salted" : null;
                break;
            case "java/util/SplittableRandom":
                method.onEntry = name.equals("nextSeed") ? "draw" : null;
                method.onExit = constructor && type.equals("()V") ? "unseeded" : null;
                method.onSeed = constructor && type.equals("(J)V") ? "seeded" : null;
                method.parent = parent(name, type);
                break;
            default: // The algorithms of java.util.random, and the class that splits a SplittableRandom for a stream.
                method.onEntry = name.equals("nextLong") || name.equals("nextInt") ? "draw" : null;
                method.onExit = constructor && type.equals("()V") ? "unseeded" : null;
                method.parent = parent(name, type);
        }
    }

    /** Returns the variable with the generator that a method makes another one from, or -1. */
    private static int parent(String name, String type) {
        if (!name.equals("split") && !name.equals("copy")) {
            return -1;
        }
        return type.startsWith("()") ? 0 : 1;
    }

    /** The fields named on... hold the names of hooks. */
    private static final class Method extends MethodVisitor {
        boolean constructor;
        String type;
        String onEntry;
        String onExit;
        String onSeed;
        String onResult;
        int parent = -1;
        boolean forgetsSpare;

        Method(MethodVisitor next) {
            super(Opcodes.ASM9, next);
        }

        @Override
        public void visitCode() {
            super.visitCode();
            if (onEntry != null) {
                super.visitVarInsn(Opcodes.ALOAD, 0);
                call(onEntry, "(" + OBJECT + ")V");
            }
            // A clone must not reseed a generator whose thread has set a seed and then waited at the gate. So the hook
            // comes first, except in a constructor, which may not pass on its object yet.
            if (onSeed != null && !constructor) {
                callWithSeed();
            }
        }

        @Override
        public void visitInsn(int opcode) {
            if (opcode == Opcodes.RETURN && onExit != null) {
                super.visitVarInsn(Opcodes.ALOAD, 0);
                call(onExit, "(" + OBJECT + ")V");
            } else if (opcode == Opcodes.RETURN && onSeed != null && constructor) {
                callWithSeed();
            } else if (opcode == Opcodes.LRETURN && onResult != null) {
                call(onResult, "(J)J");
            } else if (opcode == Opcodes.ARETURN && onResult != null) {
                call(onResult, "([B)[B");
            } else if (opcode == Opcodes.ARETURN && parent >= 0) {
                super.visitInsn(Opcodes.DUP);
                super.visitVarInsn(Opcodes.ALOAD, parent);
                call("derived", "(" + OBJECT + OBJECT + ")V");
            }
            super.visitInsn(opcode);
        }

        @Override
        public void visitMethodInsn(int opcode, String owner, String name, String called, boolean isInterface) {
            super.visitMethodInsn(opcode, owner, name, called, isInterface);
            // Before Java 17, each thread keeps a spare Gaussian value where no other thread can clear it.
            if (forgetsSpare && owner.equals("java/lang/ThreadLocal") && name.equals("get")) {
                super.visitInsn(Opcodes.POP);
                super.visitInsn(Opcodes.ACONST_NULL);
            }
        }

        @Override
        public void visitMaxs(int stack, int locals) {
            super.visitMaxs(stack + 3, locals);
        }

        private void callWithSeed() {
            super.visitVarInsn(Opcodes.ALOAD, 0);
            super.visitVarInsn(type.equals("(J)V") ? Opcodes.LLOAD : Opcodes.ALOAD, 1);
            call(onSeed, "(" + OBJECT + type.substring(1));
        }

        private void call(String hook, String hookType) {
            super.visitMethodInsn(Opcodes.INVOKESTATIC, "fireworks/agent/Hooks", hook, hookType, false);
        }
    }
}
